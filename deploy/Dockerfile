# From the top of a clone: docker build --file deploy/Dockerfile --tag troupe .

FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -X main.release=$VERSION" -o /out/troupe ./cmd/troupe
# The last stage runs nothing, so that it can be built for another processor.
RUN mkdir /out/data

# Compose's health check needs wget, and the StatefulSet a shell.
FROM alpine:3.22
COPY LICENSE /usr/share/licenses/troupe/
COPY --from=build /out/troupe /usr/local/bin/troupe
COPY --from=build --chown=65532:65532 /out/data /var/lib/troupe
USER 65532:65532
VOLUME /var/lib/troupe
EXPOSE 9092 4292 9680
ENTRYPOINT ["troupe"]
# One broker for clients on the host. Its bus and HTTP port stay on the container's loopback.
CMD ["serve", "--id=1", "--data-dir=/var/lib/troupe", "--listen=0.0.0.0:9092", "--advertise=localhost:9092"]
