// Starts an application for each mistake, and prints what stopped it.
import 'reflect-metadata';
import { ApolloDriver } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GraphQLModule, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { concurrency } from 'sluicegate';
import { RateLimit, RateLimitModule } from 'sluicegate/nest';
import { classOf } from './class-of.mjs';

const ok = () => 'ok';
const limits = '1/min';
const gateway = (options) =>
  classOf([WebSocketGateway(), RateLimit(options)], { message: [ok, SubscribeMessage('message')] });

for (const provider of [
  classOf([Resolver('Item')], { field: [ok, ResolveField('field'), RateLimit({ limits })] }),
  classOf([Resolver('Item'), RateLimit({ limits })], { field: [ok, ResolveField('field')] }),
  classOf([Resolver()], { query: [ok, Query('query'), RateLimit({ limits, countStatuses: 401 })] }),
  gateway({ limits: concurrency({ limit: 1 }) }),
  gateway({ limits, action: 'flag' }),
]) {
  const typeDefs = 'type Item { field: String } type Query { query: String }';
  const imports = [RateLimitModule.forRoot({ limits }), GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })];
  const app = await NestFactory.create(classOf([Module({ imports, providers: [provider] })]), { logger: false });
  console.log(await app.init().then(ok, ({ message }) => message));
}
