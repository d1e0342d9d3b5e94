FROM node:22-slim AS build
WORKDIR /opt/landfall
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && rm -r src tsconfig.build.json

FROM node:22-slim
ENV NODE_ENV=production
COPY --from=build /opt/landfall /opt/landfall
RUN chmod +x /opt/landfall/bin/landfall.js && ln -s /opt/landfall/bin/landfall.js /usr/local/bin/landfall
# Node looks for a package in every folder above the importing file, so a config anywhere can import `landfall`.
RUN mkdir /node_modules && ln -s /opt/landfall /node_modules/landfall
USER node
# A landfall.config.js mounted here is read.
WORKDIR /home/node
EXPOSE 9464
ENTRYPOINT ["landfall"]
CMD ["run"]
