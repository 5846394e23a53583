import { rateLimit } from 'sluicegate/fetch';

const limited = rateLimit({ limits: '1/h', address: (request) => request.headers.get('x-real-ip') });

export const GET = limited(() => new Response('ok'));
