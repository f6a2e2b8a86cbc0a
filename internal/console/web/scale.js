// Says where on a strip each span and each seq lies, as a fraction of its width.
//
// On a scale of seqs, a long history would squeeze all that is happening into the last
// pixel. So a segment has a fixed width, and a folded run of them grows only with the
// logarithm of its length.

// foldShare is what ten times the segments add to a run, as a share of all the spans.
const foldShare = 0.065;

// A span is at least so many pixels wide, so that a finger can hit it.
const minWidth = 25;

export class Scale {
  // pixels is the width of the strip. On a narrow one, neighbours are folded to make room.
  constructor(all, pixels) {
    const spans = foldTo(all, Math.floor(pixels / (1.2 * minWidth)));
    const least = Math.min(minWidth / pixels, 1 / spans.length);
    // Live segments are wider, the more so if they are few. So one is seen to shrink when
    // it is archived.
    const live = spans.filter(span => span.where === 'live').length;
    const liveWeight = Math.min(Math.max((spans.length - live) / live, 1.5), 3);
    const weighOne = span => (span.where === 'live' ? liveWeight : 1);
    const step = foldShare * spans.reduce((sum, span) => sum + weighOne(span), 0);
    const weigh = span => {
      const segments = Math.max(span.segments, 1); // a gap has none
      return Math.min(segments * weighOne(span), weighOne(span) + step * Math.log10(segments));
    };
    const total = spans.reduce((sum, span) => sum + weigh(span), 0);
    let right = 0;
    this.spans = spans.map(span => {
      const left = right;
      right += least + (1 - least * spans.length) * weigh(span) / total;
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

// foldTo joins the smallest neighbours until at most limit spans are left. It keeps places
// apart for as long as it can, and never hides damage or a gap.
function foldTo(all, limit) {
  const spans = [...all];
  const sound = span => !span.damaged && span.where !== 'missing';
  const cost = (a, b) => (sound(a) && sound(b) ? a.segments + b.segments + (a.where === b.where ? 0 : 1e12) : Infinity);
  while (spans.length > Math.max(limit, 1)) {
    const costs = spans.slice(1).map((span, i) => cost(spans[i], span));
    const i = costs.indexOf(Math.min(...costs));
    if (costs[i] === Infinity) break;
    const [a, b] = spans.slice(i);
    spans.splice(i, 2, {
      first_seq: a.first_seq, last_seq: b.last_seq, where: a.where === b.where ? a.where : 'mixed',
      segments: a.segments + b.segments, stored_bytes: a.stored_bytes + b.stored_bytes,
    });
  }
  return spans;
}

export const percent = fraction => `${(100 * fraction).toFixed(3)}%`;

// fitting gives the first caption that has room in so many pixels, at a rough reckoning.
export const fitting = (captions, pixels) => captions.find(caption => 12 + 7.2 * caption.length <= pixels);
