FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/build.js
# The build has bundled the server's libraries. What stays is the dependencies, and the driver for PostgreSQL.
RUN npm pkg set dependencies.pg="$(node -p "require('pg/package.json').version")" \
  && npm pkg delete devDependencies peerDependencies peerDependenciesMeta \
  && npm prune --ignore-scripts

FROM node:22-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE /app/rules.schema.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/esm dist/esm
# With no `store`, quotas are saved beside the rules file.
RUN install -d -o 1000 -g 1000 /etc/sluicegate
# The image's `node` user, by number so that Kubernetes can tell it is not root.
USER 1000:1000
ENTRYPOINT ["node", "/app/dist/esm/cli/main.js"]
CMD ["serve", "/etc/sluicegate/rules.yaml"]
