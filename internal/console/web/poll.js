// Keeps a part of the page up to date.

const shortestPause = 1000;
const longestPause = 10_000;

// A Poller calls refresh again and again, never twice at once and not while the tab is
// hidden. It tells report of each outcome: an error, or null.
export class Poller {
  #refresh;
  #report;
  #stopped = false;
  #hurried = false;
  #wake = () => {};

  constructor(refresh, report) {
    this.#refresh = refresh;
    this.#report = report;
    this.#loop();
  }

  // hurry asks for a refresh that begins after now, and soon.
  hurry() {
    this.#hurried = true;
    this.#wake();
  }

  stop() {
    this.#stopped = true;
    this.#wake();
  }

  async #loop() {
    while (!this.#stopped) {
      const began = performance.now();
      this.#hurried = false;
      if (!document.hidden) {
        const error = await this.#refresh().then(() => null, error => error);
        if (!this.#stopped) this.#report(error);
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
