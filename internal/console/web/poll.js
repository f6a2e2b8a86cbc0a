// Keeps the parts of the page up to date.

import { setText } from './dom.js';

const shortestPause = 1000;

const pollers = [];

// watch calls refresh about once a second, never twice at once and not while the tab is
// hidden. errorLine shows why the last call failed, until one succeeds. onLate is called
// when one has taken lateAfter milliseconds and still runs.
export function watch(refresh, options = {}) {
  pollers.push(new Poller(refresh, options));
}

// refreshNow asks every part for a refresh that begins after now, and soon.
export const refreshNow = () => pollers.forEach(poller => poller.hurry());

document.addEventListener('visibilitychange', refreshNow);

class Poller {
  #hurried = false;
  #wake = () => {};

  constructor(refresh, options) {
    this.#loop(refresh, options);
  }

  hurry() {
    this.#hurried = true;
    this.#wake();
  }

  async #loop(refresh, { errorLine, onError, onLate, lateAfter, longestPause = 10_000 }) {
    for (;;) {
      const began = performance.now();
      this.#hurried = false;
      if (!document.hidden) {
        const late = onLate && setTimeout(onLate, lateAfter);
        const error = await refresh().then(() => null, error => error);
        clearTimeout(late);
        // The token is no longer good. Only a new page is sure to hold nothing of its owner's.
        if (error?.status === 401) return location.reload();
        if (error) onError?.(error);
        if (errorLine) setText(errorLine, error?.message ?? '');
      }
      // A server that is slow to answer is asked less often.
      if (!this.#hurried) await this.#sleep(Math.min(Math.max(shortestPause, 2 * (performance.now() - began)), longestPause));
    }
  }

  #sleep(milliseconds) {
    return new Promise(resolve => {
      this.#wake = resolve;
      setTimeout(resolve, milliseconds);
    });
  }
}
