// node app.mjs PLATFORM DRIVER SOCKETS: serves a route, resolvers and a gateway, and prints its URL.
import 'reflect-metadata';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GraphQLModule, Mutation, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { concurrency, memoryStore } from 'sluicegate';
import { RateLimit, RateLimitModule, rateLimit, SkipRateLimit } from 'sluicegate/nest';
import { classOf } from './class-of.mjs';

const [platform, driver, sockets] = process.argv.slice(2);
const ok = () => 'ok';
const reply = () => ({ event: 'reply', data: 'ok' });

const typeDefs = `
  type Item { cheap: String, dear: String }
  type Query { plain: String, free: String, item: Item, slot: String }
  type Mutation { send: String }
  type Subscription { news: String }`;

async function* news() {
  yield { news: 'ok' };
}

const providers = [
  classOf([Resolver('Item')], {
    plain: [ok, Query('plain')],
    free: [ok, Query('free'), SkipRateLimit()],
    item: [() => ({}), Query('item'), SkipRateLimit()],
    slot: [ok, Query('slot'), RateLimit({ name: 'slot', limits: concurrency({ limit: 1 }) })],
    send: [ok, Mutation('send'), RateLimit({ name: 'send', limits: '2/min' })],
    news: [news, Subscription('news'), RateLimit({ name: 'news', limits: '1/min' })],
    cheap: [ok, ResolveField('cheap')],
    dear: [ok, ResolveField('dear'), RateLimit({ name: 'dear', limits: '1/min' })],
  }),
  classOf([WebSocketGateway({ path: '/socket' })], {
    own: [reply, SubscribeMessage('own'), RateLimit({ name: 'own', limits: '2/min' })],
    shared: [reply, SubscribeMessage('shared'), RateLimit({ cost: 2 })],
    room: [reply, SubscribeMessage('room'), UseGuards(rateLimit({ limits: '1/h', key: ({ data }) => data }))],
    free: [reply, SubscribeMessage('free'), SkipRateLimit()],
  }),
];

const controller = classOf([Controller()], {
  problem: [ok, Get('problem'), RateLimit({ cost: 9 })],
  text: [ok, Get('text'), RateLimit({ cost: 9, respond: () => 'Later' })],
});

const imports = [
  RateLimitModule.forRoot({ limits: '4/min', store: memoryStore({ clock: () => 0 }), trustedProxies: 'loopback' }),
  GraphQLModule.forRoot({
    typeDefs,
    fieldResolverEnhancers: ['guards'],
    ...(driver === 'Apollo'
      ? { driver: ApolloDriver, subscriptions: { 'graphql-ws': true }, includeStacktraceInErrorResponses: false }
      : { driver: MercuriusDriver, subscription: true }),
  }),
];

const app = await NestFactory.create(
  classOf([Module({ imports, providers, controllers: [controller] })]),
  platform === 'Express' ? new ExpressAdapter() : new FastifyAdapter(),
  { logger: ['error', 'warn'] },
);
if (sockets === 'ws') app.useWebSocketAdapter(new WsAdapter(app));
await app.listen(0, '127.0.0.1');
console.log(await app.getUrl());
