// Marks snapshots, cursors and the safe point on a strip.

import { element, setText, syncList } from './dom.js';
import { count, plural } from './format.js';
import { fitting, percent } from './scale.js';

// Each cursor has a line of its own, so only the slowest are drawn.
const maxCursors = 3;
// Of more snapshots than this, the oldest and the newest are drawn.
const maxSnapshots = 12;

export function showMarkers(strip, log, scale, noun) {
  showSnapshots(strip.querySelector('.snapshots'), log, scale, noun);
  showCursors(strip.querySelector('.cursors'), log, scale);

  const at = scale.after(log.safe_point);
  const label = strip.querySelector('.safe-point');
  strip.style.setProperty('--safe', percent(at));
  strip.classList.toggle('held', Boolean(log.holder));
  setText(label, `Safe point ${count(log.safe_point)}`);
  // Centred on its line, as far as the ends of the strip allow.
  const width = label.offsetWidth / strip.clientWidth;
  label.style.left = percent(Math.max(Math.min(at - width / 2, 1 - width), 0));
}

function showSnapshots(list, { snapshots }, scale, noun) {
  const drawn = [...new Set(snapshots)].filter((_, i, all) => i === 0 || i > all.length - maxSnapshots);
  // One caption serves for all, in the first gap between them that has room.
  const edges = [0, ...drawn.map(seq => scale.after(seq)), 1];
  const caption = plural(snapshots.length, 'snapshot');
  const gap = edges.slice(1).findIndex((right, i) => fitting([caption], (right - edges[i]) * list.clientWidth));
  syncList(list, drawn, {
    key: seq => seq,
    create: seq => Object.assign(element('li', '', element('span', 'caption'), element('span', 'unseen', `snapshot at ${noun} ${count(seq)}`)), {
      title: `Snapshot at ${noun} ${count(seq)}`,
    }),
    update(marker, seq, i) {
      marker.style.left = percent(edges[i + 1]);
      marker.classList.toggle('on-left', gap === 0);
      setText(marker.firstChild, gap >= 0 && i === Math.max(gap - 1, 0) ? caption : '');
    },
  });
}

function showCursors(list, { cursors, holder }, scale) {
  const drawn = cursors.toSorted((a, b) => a.seq - b.seq).slice(0, maxCursors);
  const others = cursors.length - drawn.length;
  list.style.setProperty('--lines', drawn.length);
  syncList(list, drawn, {
    key: cursor => cursor.name,
    create: () => element('li', '', element('span', 'caption')),
    update(marker, cursor, i) {
      const at = scale.after(cursor.seq);
      const caption = `cursor ${cursor.name} at ${count(cursor.seq)}`;
      const room = Math.max(at, 1 - at) * list.clientWidth;
      marker.style.left = percent(at);
      marker.style.setProperty('--line', drawn.length - i);
      marker.style.setProperty('--room', `${room}px`);
      marker.classList.toggle('on-left', at > 0.5);
      marker.classList.toggle('holds', cursor === holder);
      marker.title = caption;
      const rest = others > 0 && i === drawn.length - 1 ? `, ${count(others)} more ahead` : '';
      setText(marker.firstChild, fitting([caption + rest], room) ?? `cursor ${cursor.name}${rest}`);
    },
  });
}
