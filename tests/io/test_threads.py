import threading

import pytest

from nertagger.errors import UserError
from nertagger.io.threads import parallel_map


def numbers_then_error(count):
    yield from range(count)
    raise UserError("bad line")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_results_before_a_reading_error_come_first_and_in_order(count, threads):
    results = parallel_map(str, numbers_then_error(count), threads)
    assert [next(results) for _ in range(count)] == [str(number) for number in range(count)]
    with pytest.raises(UserError, match="bad line"):
        next(results)


def test_no_result_follows_an_item_that_fails():
    def work(number):
        if number == 1:
            raise UserError("bad item")
        return number

    results = parallel_map(work, iter(range(20)), threads=2)
    assert next(results) == 0
    with pytest.raises(UserError, match="bad item"):
        next(results)


def test_a_single_item_starts_no_thread():
    [thread] = parallel_map(lambda _: threading.current_thread(), iter([0]), threads=4)
    assert thread is threading.current_thread()
