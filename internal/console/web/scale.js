// Says where on a strip each span and each seq lies, as a fraction of its width.
//
// On a scale of seqs, a long history would squeeze all that is happening into the last
// pixel. So a segment has a fixed width, and a folded run of them grows only with the
// logarithm of its length.

// foldShare is what ten times the segments add to a run, as a share of all the spans.
const foldShare = 0.065;

export class Scale {
  constructor(spans) {
    // Live segments are wider, the more so if they are few. So one is seen to shrink when
    // it is archived.
    const live = spans.filter(span => span.where === 'live').length;
    const liveWeight = Math.min(Math.max((spans.length - live) / live, 1.5), 3);
    const weighOne = span => (span.where === 'live' ? liveWeight : 1);
    const step = foldShare * spans.reduce((sum, span) => sum + weighOne(span), 0);
    const weigh = span => Math.min(span.segments * weighOne(span), weighOne(span) + step * Math.log10(span.segments));
    const total = spans.reduce((sum, span) => sum + weigh(span), 0);
    let right = 0;
    this.spans = spans.map(span => {
      const left = right;
      right += weigh(span) / total;
      return { ...span, left, width: right - left };
    });
  }

  // after gives the place just after the record at seq.
  after(seq) {
    const span = this.spans.findLast(span => span.first_seq <= seq);
    if (!span || seq === 0) return 0;
    const share = (seq + 1 - span.first_seq) / Math.max(span.last_seq + 1 - span.first_seq, 1);
    return span.left + span.width * Math.min(share, 1);
  }
}

export const percent = fraction => `${(100 * fraction).toFixed(3)}%`;

// fitting gives the first caption that has room in so many pixels, at a rough reckoning.
export const fitting = (captions, pixels) => captions.find(caption => 12 + 7.2 * caption.length <= pixels);
