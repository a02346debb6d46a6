"""The models, in plain torch. Start with `bilstm_crf`.

They define the right answer. `accelerated` swaps in faster layers with the same weights for
training, and `nertagger.tagging.runtime` tags from those weights without torch.
"""
