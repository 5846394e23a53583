/**
 * What has been broken on purpose since a release. `step` quotes the start of an upgrade step in the changelog, and
 * `breaks` has a part of each finding that it explains: a lost type, a compiler's error, or a mistake in a rules file.
 *
 *     { step: '**Name the proxies that you trust.**', breaks: ['0.2.0 docs/start.md:12: trustedProxies'] }
 *
 * What a release stored is never listed here. It must always open.
 */
export const CHANGES: { step: string; breaks: string[] }[] = [
  {
    step: '**A service beyond loopback needs `service.token`,**',
    breaks: ['deploy/compose/rules.yaml:0: service.listen'],
  },
];

export const unexplained = (findings: string[], changes = CHANGES) =>
  findings.filter((finding) => !changes.some(({ breaks }) => breaks.some((part) => finding.includes(part))));
