# Node 24 makes an RSA key about four times as fast as Node 20.
ARG BASE=docker.io/library/node:24-slim

FROM ${BASE} AS build
# For a network that inspects TLS: the path of a CA file that is mounted into the build.
ARG NODE_EXTRA_CA_CERTS
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --prefer-offline --no-audit --no-fund
COPY . .
RUN npm run build

FROM ${BASE}
COPY --from=build /src/dist /app
# Keys are made on libuv's threads; the pool must be larger than the number of cores that they may use.
ENV NODE_ENV=production UV_THREADPOOL_SIZE=20 MALLOC_ARENA_MAX=2
USER 65532:65532
# Left alone, V8 lets the heap grow to twice what is in use.
ENTRYPOINT ["node", "--max-semi-space-size=4", "--heap-growing-percent=30", "/app/jobssh.js"]
CMD ["controller"]
