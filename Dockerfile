FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN scripts/image-files /out

# Like its base, the image has no password. Publish its port on 127.0.0.1 only, or add ACL users.
FROM redis:8
COPY --from=build /out/ /
CMD ["redis-server", "/usr/local/share/redis-patterns/redis.conf"]
