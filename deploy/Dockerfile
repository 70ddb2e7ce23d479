# From the root of the repository: docker build --file deploy/Dockerfile --tag splitfold .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /image/usr/bin/splitfold \
        -ldflags "-s -w -X github.com/splitfold/splitfold/internal/release.version=$VERSION" ./cmd/splitfold \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /writable /
USER 65532:65532
ENV PATH=/usr/bin SPLITFOLD_DATA=/data SPLITFOLD_LISTEN=:7420 SPLITFOLD_LOG_FORMAT=json
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["splitfold"]
CMD ["serve"]
