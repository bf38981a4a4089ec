# From the repository's root: docker build -f deploy/Dockerfile -t acs .
# It serves /policy/manifest.yaml, which an image built on it adds. This file has not been built.

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make command

FROM scratch
# For annotators and manifests that are reached over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/build/acs /acs
USER 65532:65532
WORKDIR /policy
EXPOSE 8181
ENTRYPOINT ["/acs"]
CMD ["serve", "--listen=:8181"]
