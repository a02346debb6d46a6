# docker build -t nertagger .
# docker run -p 127.0.0.1:8000:8000 -v "$PWD/model:/model:ro" nertagger
FROM python:3.11-slim
COPY nertagger /source/nertagger
COPY slim /source/slim
RUN pip install --no-cache-dir "/source/slim[serve]" && rm -r /source && useradd --create-home tagger
# For the processor that builds the image. On any other kind, the first start compiles again.
RUN nertagger compile
USER tagger
EXPOSE 8000
ENTRYPOINT ["nertagger", "serve", "/model", "--host", "0.0.0.0"]
