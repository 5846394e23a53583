import { expect, test } from 'vitest';
import { PAGES } from '../docs/pages.js';
import { CHANGES, unexplained } from './changes.js';

test('every deliberate change has its upgrade step in the changelog', () => {
  const { text } = PAGES.find(({ path }) => path === 'CHANGELOG.md');
  const steps = text.match(/^### Upgrading\n.*?(?=^#)/gms).join('');
  expect(CHANGES.filter(({ step }) => !steps.includes(`- ${step}`))).toEqual([]);
});

test('a change explains only the findings that it lists', () => {
  const findings = ['sluicegate: Limiter.peek is gone', 'sluicegate: Limiter.wait is gone'];
  expect(unexplained(findings, [{ step: '', breaks: ['Limiter.peek'] }])).toEqual([findings[1]]);
});
