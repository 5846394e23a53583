import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { count, counted, moment, percentage, printable } from '../../common/text.js';
import { formatDuration } from '../../common/units.js';
import type { SkippedLines } from '../logs/skipped.js';
import type { ReplayReport, RuleReport } from '../report.js';
import type { ReplaySeries } from '../timeline.js';
import { breakdownOf, doubtsOf, modeOf, periodOf, summaryOf, unreadOf, warningsOf } from './sentences.js';
import { FIRST_ROWS, overview, type ReportTable, restOf, tablesOf } from './tables.js';

/** Text that is already HTML. Whatever else goes into a template is escaped. */
class Markup {
  constructor(readonly source: string) {}
}

type Content = Markup | string | undefined | readonly Content[];

function sourceOf(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (typeof content === 'string') return printable(content).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
  return content?.map(sourceOf).join('') ?? '';
}

const html = (strings: TemplateStringsArray, ...contents: Content[]): Markup =>
  new Markup(String.raw({ raw: strings }, ...contents.map(sourceOf)));

// A browser hashes a script after turning its line ends into newlines, whatever the checkout made of them.
const inline = (...files: string[]): string =>
  files
    .map((file) => readFileSync(createRequire(import.meta.url).resolve(file), 'utf8').replaceAll('\r', ''))
    .join('\n');

/** One page that needs no other file and no network. */
export function renderHtml(report: ReplayReport, madeAt: Date = new Date()): string {
  const script = inline('uplot/dist/uPlot.iife.min.js', './charts.js');
  const digest = createHash('sha256').update(script).digest('base64');
  const { files, requests, overLimit, clients, clientsAffected, lines, rules, timeline } = report;
  const logs = files.length === 1 ? basename(files[0]!) : counted(files.length, 'log');
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${digest}'">
<title>Replay of ${logs} · Sluicegate</title>
<style>${new Markup(inline('uplot/dist/uPlot.min.css', './report.css', './layouts.css'))}</style>
<main>
<header>
  <p class="brand">Sluicegate</p>
  <h1>Replay of ${logs}</h1>
  <p>${periodOf(report)}</p>
  <p>Under the rules in ${basename(report.rulesFile)}. <time>Made on ${moment(madeAt.toISOString()).slice(0, -3)} UTC.</time></p>
  ${unreadOf(report).map(warning)}
</header>
<dl class="figures">
  ${figure('Requests replayed', count(requests))}
  ${figure('Would be refused', count(overLimit), percentage(overLimit, requests))}
  ${figure('Clients affected', count(clientsAffected), `${percentage(clientsAffected, clients)} of ${count(clients)}`)}
  ${figure('Lines not used', count(lines - requests), percentage(lines - requests, lines))}
</dl>
<section>
  <h2>All traffic</h2>
  <p>${count(overLimit)} of ${counted(requests, 'request')} would be refused. ${breakdownOf(report).join(' ')}</p>
  ${chart({ ...timeline, refused: timeline.overLimit }, report)}
  ${rules.length > 0 ? table(overview(report)) : undefined}
</section>
${rules.map((rule) => ruleSection(rule, report))}
${aboutTheLog(report)}
</main>
<script>${new Markup(script)}</script>
</html>
`.source;
}

const warning = (text: string): Markup => html`<p class="warning">${text}</p>`;

const figure = (label: string, value: string, aside?: string): Markup =>
  html`<div><dt>${label}</dt><dd>${value} <small>${aside}</small></dd></div>`;

/** What a figure carries for charts.js. `from` is the time of the first request. */
export type ChartData = ReplaySeries & Pick<ReplayReport, 'from'>;

function chart({ start, stepMs, matched, refused }: ReplaySeries, { from }: ReplayReport): Markup {
  const series = JSON.stringify({ from, start, stepMs, matched, refused } satisfies ChartData);
  return html`<figure data-series="${series}"><figcaption>Requests in each ${formatDuration(stepMs)}</figcaption></figure>`;
}

function table(content: ReportTable): Markup {
  const { title, caption, warnings = [], head, rows, total, legend } = content;
  const shown = total === undefined ? rows.length : FIRST_ROWS;
  const more = rows.slice(shown);
  const row = ([name, ...figures]: readonly string[]): Markup =>
    html`<tr><th scope="row">${name}</th>${figures.map((cell, i) => html`<td data-label="${head[i + 1]}">${cell}</td>`)}</tr>`;
  const meaning = ([column, text]: [string, string]): Markup => html`<div><dt>${column}:</dt> <dd>${text}</dd></div>`;
  return html`<div class="table" role="region" aria-label="${title}">
  <h3>${title}</h3>
  ${caption && html`<p>${caption}</p>`}
  <table>
    <thead><tr>${head.map((cell) => html`<th scope="col">${cell}</th>`)}</tr></thead>
    <tbody>${rows.slice(0, shown).map(row)}</tbody>
    ${more.length > 0 ? html`<tbody class="more">${more.map(row)}</tbody>` : undefined}
  </table>
  ${more.length > 0 ? html`<label><input type="checkbox"> Show ${count(more.length)} more</label>` : undefined}
  ${restOf(content, rows.length).map((rest) => html`<p>${rest}</p>`)}
  ${warnings.map(warning)}
  ${legend && html`<dl class="legend">${Object.entries(legend).map(meaning)}</dl>`}
</div>`;
}

function ruleSection(rule: RuleReport, report: ReplayReport): Markup {
  const mode = modeOf(rule);
  return html`<section>
  <h2>${rule.name} ${mode && html`<span class="badge">${mode}</span>`}</h2>
  <p>${summaryOf(rule, report)}</p>
  ${warningsOf(rule).map(warning)}
  ${rule.matched > 0 ? chart(rule.timeline, report) : undefined}
  ${tablesOf(rule, doubtsOf(rule, report)).map(table)}
</section>`;
}

function aboutTheLog({ files, formats, notes, skipped }: ReplayReport): Markup {
  return html`<section>
  <h2>About the log</h2>
  <p>Read from ${files.join(', ')}, as: ${formats.join(', ')}.</p>
  ${notes.map(warning)}
  ${skipped.map(examples)}
</section>`;
}

function examples({ count, description, examples }: SkippedLines): Markup {
  return html`<h3>${counted(count, 'line')} not used: ${description}</h3>
  ${examples.map(({ file, line, text }) => html`<pre><span>${`${basename(file)}:${line}`}</span> ${text}</pre>`)}`;
}
