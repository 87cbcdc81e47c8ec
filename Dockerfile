FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# A published port can't reach a server that is bound to the container's loopback.
RUN make install DESTDIR=/out \
    && sed -i -e '/^bind /d' -e 's/^protected-mode yes/protected-mode no/' /out/usr/local/share/redis-patterns/redis.conf

# Like its base, the image has no password. Publish its port on 127.0.0.1 only, or add ACL users.
FROM redis:8
COPY --from=build /out/ /
CMD ["redis-server", "/usr/local/share/redis-patterns/redis.conf"]
