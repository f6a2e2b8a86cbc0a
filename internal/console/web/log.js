// One log: its strip, who holds its safe point, and how much of it lives in each place.

import { byId, element, setContent, setText, syncList } from './dom.js';
import { bytes, count, places, plural } from './format.js';
import { commandLine } from './shell.js';
import { Strip } from './strip.js';

export class Log {
  #root;
  #about;
  #noun;
  #strip;

  constructor(root, { title, about, noun, onOpen }) {
    root.append(byId('log-template').content.cloneNode(true));
    setText(root.querySelector('h3'), title);
    this.#root = root;
    this.#about = about;
    this.#noun = noun;
    this.#strip = new Strip(root.querySelector('.strip'), noun, seq => onOpen(noun, seq));
  }

  // show takes a log's status, with its spans, snapshots and cursors, and the whole timeline.
  show(log, timeline) {
    const holder = log.cursors.find(cursor => log.held_by === `cursor:${cursor.name}`);
    setText(this.#root.querySelector('.log-heading p'), `${this.#about} · ${plural(log.last_seq, this.#noun)}`);
    this.#root.classList.toggle('not-archived', !timeline.status.writer.archiving);
    this.#strip.show({ ...log, holder });
    setContent(this.#root.querySelector('.holder'), ...explainSafePoint(log, holder, timeline));
    showPlaces(this.#root.querySelector('.places'), log, timeline.status);
  }
}

function explainSafePoint(log, holder, timeline) {
  const strong = text => element('strong', '', text);
  if (holder) {
    return [
      strong(`The cursor ${holder.name}`), ` holds the safe point, ${plural(log.last_seq - holder.seq, 'event')} behind. `,
      'It moves as that reader catches up. If the reader is gone for good, ',
      commandLine(timeline, 'cursor', 'drop', holder.name), " frees the log, but the reader's place is lost.",
    ];
  }
  if (log.snapshots.length === 0) {
    return [strong('There is no snapshot yet'), ', so a restart would replay everything. The first snapshot moves the safe point.'];
  }
  return [strong('The oldest snapshot'), ' holds the safe point, as a restart may replay from there. It moves when a new snapshot replaces it.'];
}

function showPlaces(list, log, { bucket, writer }) {
  syncList(list, Object.keys(places), {
    key: place => place,
    create: place => element('div', '', element('dt', '', element('span', `swatch ${place}`), places[place].name), element('dd'), element('dd', 'quiet')),
    update(row, place) {
      const totals = log[place];
      const unused = place === 'remote' && !bucket && totals.segments === 0;
      row.classList.toggle('unused', totals.segments === 0);
      setText(row.children[1], unused ? 'no bucket is set' : plural(totals.segments, 'segment'));
      setText(row.children[2], totals.segments === 0 ? '' : describeSize(place, totals, log.archivable, writer.archiving));
    },
  });
}

function describeSize(place, totals, archivable, archiving) {
  if (place !== 'live') return `${bytes(totals.stored_bytes)}, ${totals.stored_bytes < totals.bytes ? 'down from' : 'for'} ${bytes(totals.bytes)}`;
  if (!archiving) return `${bytes(totals.bytes)}, and archiving is off`;
  return bytes(totals.bytes) + (archivable > 0 ? `, ${count(archivable)} due for archiving` : '');
}
