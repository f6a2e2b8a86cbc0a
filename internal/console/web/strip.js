// Draws a log's segments, oldest on the left. It is one stop for the Tab key, and the
// arrow keys move within it.

import { element, setText, syncList } from './dom.js';
import { briefly, bytes, count, places, plural } from './format.js';
import { showMarkers } from './markers.js';
import { Scale, fitting, percent } from './scale.js';

export class Strip {
  #root;
  #row;
  #noun;
  #log;
  // #current is a seq in the span that takes the focus.
  #current = 0;

  constructor(root, noun, onOpen) {
    this.#root = root;
    this.#noun = noun;
    this.#row = root.querySelector('.spans');
    this.#row.ariaLabel = `Segments of the ${noun} log, oldest first`;
    this.#row.addEventListener('keydown', event => this.#move(event));
    this.#row.addEventListener('focusin', event => this.#remember(event.target));
    this.#row.addEventListener('click', event => {
      const button = event.target.closest('button');
      if (!button) return;
      onOpen(Math.max(Math.min(Number(button.dataset.key), this.#log.last_seq), 1));
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.#log && this.show(this.#log))).observe(this.#row);
  }

  show(log) {
    this.#log = log;
    const scale = new Scale(log.spans);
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
  }

  #draw(button, span) {
    const folded = span.segments > 1;
    const range = span.last_seq < span.first_seq ? 'empty' : `${this.#noun}s ${count(span.first_seq)} to ${count(span.last_seq)}`;
    const place = places[span.where]?.name ?? 'In several places';
    button.className = `span ${span.where}${folded ? ' folded' : ''}`;
    button.title = button.ariaLabel = `${place}: ${plural(span.segments, 'segment')}, ${range}, ${bytes(span.stored_bytes)}`;
    button.style.left = percent(span.left);
    button.style.width = percent(span.width);
    const captions = folded ? [plural(span.segments, 'segment'), `×${count(span.segments)}`, briefly(span.segments)] : [range];
    setText(button.firstChild, fitting(captions, span.width * this.#row.clientWidth) ?? '');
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
