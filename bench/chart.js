// node bench/chart.js results.json > docs/images/performance.svg, where `npm run bench -- --json` wrote the results.
import { readFileSync } from 'node:fs';
import { fastestPeer, oursUnder, SPEED } from './support/ratios.js';
import { rounded } from './support/tables.js';

const BUCKET = oursUnder('token bucket');
const [WIDTH, ROW_HEIGHT, LEFT, RIGHT, TOP] = [860, 46, 310, 110, 64];
const [OURS, PEER] = ['#0b72b9', '#9aa7b5'];

const rows = JSON.parse(readFileSync(process.argv[2], 'utf8'))
  .filter(({ suite }) => suite === 'redis' || suite === 'memory')
  // At a steady rate all are equally fast, and the row has no ratio of speeds.
  .filter(({ ratios = [] }) => ratios.some(({ heading }) => heading === SPEED))
  .map(({ work, figures }) => ({ work, speeds: [BUCKET, fastestPeer(figures)].map((name) => figures[name][SPEED]) }));

function drawRow({ work, speeds }, index) {
  const y = TOP + index * ROW_HEIGHT;
  const bars = speeds.map((speed, i) => {
    const length = Math.max(2, Math.round((speed / Math.max(...speeds)) * (WIDTH - LEFT - RIGHT)));
    return `<rect x="${LEFT}" y="${y + i * 17}" width="${length}" height="15" rx="2" fill="${[OURS, PEER][i]}"/>
<text x="${LEFT + length + 6}" y="${y + i * 17 + 12}">${rounded(speed)}</text>`;
  });
  return `<text x="${LEFT - 12}" y="${y + 21}" text-anchor="end">${work}</text>\n${bars.join('\n')}`;
}

const height = TOP + rows.length * ROW_HEIGHT;
console.log(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#1c2733">
<title>Decisions a second: Sluicegate and the fastest peer</title>
<rect width="${WIDTH}" height="${height}" rx="8" fill="#fff"/>
<text x="${LEFT}" y="26" font-size="16" font-weight="bold">Decisions a second</text>
<text x="${LEFT}" y="46"><tspan fill="${OURS}">■</tspan> Sluicegate <tspan fill="${PEER}">■</tspan> the fastest peer. Each row has its own scale.</text>
${rows.map(drawRow).join('\n')}
</svg>`);
