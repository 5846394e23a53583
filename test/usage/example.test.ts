import { expect, test } from 'vitest';
import { start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

describeWith(['redis-server'], 'examples/saas', () => {
  test('takes a customer from signing up, through an upgrade that keeps the count, into overage, credits and a bill', async () => {
    const example = start(process.execPath, ['examples/saas/run.js'], { env: { ...process.env, FORCE_COLOR: '0' } });
    expect(await example.exited, example.output()).toBe(0);
    const lines = example.output().split('\n').filter(Boolean);
    expect(lines.slice(0, 14).map((line) => line.replace(/, and 0 in credit, until .*/, ''))).toEqual([
      'Without a key: 401',
      'Ada signs up, on the free plan.',
      "8 calls: { '200': 8 }",
      '  Email to ada@example.com: You have used 80% of your 10 calls.',
      "4 calls: { '200': 2, '429': 2 }",
      '  Email to ada@example.com: You have used 100% of your 10 calls.',
      'Ada sees: 10 of 10 calls used',
      'Ada upgrades. Nothing is reloaded.',
      "30 calls: { '200': 30 }",
      '  Email to ada@example.com: You have used 80% of your 50 calls.',
      'Ada sees: 40 of 50 calls used',
      "20 calls: { '200': 15, '429': 5 }",
      '  Email to ada@example.com: You have used 100% of your 50 calls.',
      'Ada sees: 55 of 50 calls used',
    ]);
    expect(lines.slice(15, 18).map((line) => line.replace(/, until .*/, ''))).toEqual([
      'Times credited: 1',
      'Ada sees: 55 of 50 calls used, and 20 in credit',
      "25 calls: { '200': 20, '429': 5 }",
    ]);
    expect(example.output()).toContain("4 calls: { '200': 4 }\nAda sees: 79 of 50 calls used, and 6 in credit");
    expect(example.output()).toMatch(/monthly +client:customer-1 +calls +[\d-]+ +79 +50 +24 +5\n/);
    expect(lines.slice(-3).map((line) => line.replace(/(\d{4}-\d\d-01T00:00:00.000Z,){2}/, ''))).toEqual([
      'rule,key,name,start,end,used,limit,fromGrants,overage,unit',
      'monthly,client:grace,calls,73,50,20,3,requests',
      'monthly,client:alan,calls,31,50,0,0,requests',
    ]);
  });
});
