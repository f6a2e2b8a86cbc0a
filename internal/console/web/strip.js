// Draws a log's segments, oldest on the left. It is one stop for the Tab key, and the
// arrow keys move within it. A list below it gives the same segments in words.

import { element, setText, syncList } from './dom.js';
import { briefly, bytes, count, places, plural } from './format.js';
import { showMarkers } from './markers.js';
import { Scale, fitting, percent } from './scale.js';

const lookOf = span => (span.damaged ? 'damaged' : span.where);

export class Strip {
  #root;
  #row;
  #list;
  #noun;
  #log;
  // #current is a seq in the span that takes the focus.
  #current = 0;

  constructor(root, noun, onOpen) {
    this.#root = root;
    this.#noun = noun;
    this.#row = root.querySelector('.spans');
    this.#list = root.parentNode.querySelector('.span-list');
    this.#row.ariaLabel = `Segments of the ${noun} log, oldest first`;
    this.#row.addEventListener('keydown', event => this.#move(event));
    this.#row.addEventListener('focusin', event => this.#remember(event.target));
    for (const buttons of [this.#row, this.#list]) {
      buttons.addEventListener('click', event => {
        const button = event.target.closest('button');
        if (button) onOpen(Math.max(Math.min(Number(button.dataset.key), this.#log.last_seq), 1));
      });
    }
    new ResizeObserver(() => requestAnimationFrame(() => this.#log && this.show(this.#log))).observe(this.#row);
  }

  show(log) {
    this.#log = log;
    const scale = new Scale(log.spans, this.#row.clientWidth);
    const focused = this.#row.contains(document.activeElement);
    syncList(this.#row, scale.spans, {
      key: span => span.first_seq,
      create: () => element('button', '', element('span')),
      update: (button, span) => this.#draw(button, span),
    });
    // The span that had the focus may have been folded into its neighbour.
    const current = [...this.#row.children].findLast(button => Number(button.dataset.key) <= this.#current) ?? this.#row.firstChild;
    if (current) this.#remember(current);
    if (focused) current?.focus({ preventScroll: true });
    showMarkers(this.#root, log, scale, this.#noun);
    syncList(this.#list, log.spans, {
      key: span => span.first_seq,
      create: () => element('button', '', element('span'), element('span')),
      update: (button, span) => {
        button.firstChild.className = `swatch ${lookOf(span)}`;
        setText(button.lastChild, this.#describe(span));
      },
    });
  }

  #range(span) {
    if (span.last_seq === span.first_seq) return `${this.#noun} ${count(span.first_seq)}`;
    return span.last_seq < span.first_seq ? 'empty' : `${this.#noun}s ${count(span.first_seq)} to ${count(span.last_seq)}`;
  }

  #describe(span) {
    if (span.where === 'missing') return `Missing: no file holds ${this.#range(span)}`;
    if (span.damaged) return `Damaged: ${span.damaged}, ${this.#range(span)}`;
    const place = places[span.where]?.name ?? 'In several places';
    return `${place}: ${plural(span.segments, 'segment')}, ${this.#range(span)}, ${bytes(span.stored_bytes)}`;
  }

  #captions(span) {
    if (span.where === 'missing') return [`gap: ${this.#range(span)}`, 'gap', '?'];
    if (span.damaged) return ['damaged', '!'];
    return span.segments > 1 ? [plural(span.segments, 'segment'), `×${count(span.segments)}`, briefly(span.segments)] : [this.#range(span)];
  }

  #draw(button, span) {
    button.className = `span ${lookOf(span)}${span.segments > 1 ? ' folded' : ''}`;
    button.title = button.ariaLabel = this.#describe(span);
    button.style.left = percent(span.left);
    button.style.width = percent(span.width);
    setText(button.firstChild, fitting(this.#captions(span), span.width * this.#row.clientWidth) ?? '');
  }

  #move(event) {
    const { target } = event;
    const next = {
      ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling, Home: this.#row.firstChild, End: this.#row.lastChild,
    }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  #remember(button) {
    for (const other of this.#row.children) other.tabIndex = other === button ? 0 : -1;
    this.#current = Number(button.dataset.key);
  }
}
