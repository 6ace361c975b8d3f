// Where each thread lies in the timeline, and how much of it is shown.

const AXIS = 20;
const THREAD_HEAD = 18;
const THREAD_FOOT = 3;
const FEWEST_OPEN_ROWS = 3; // with less room, a thread starts folded
const FOLDED_DEPTHS = 256; // among which a folded thread's one row chooses

/** A track shows `rows` depths from `first` on. A folded one has one row, with what the thread was busy with. */
class Tracks {
  list = [];
  height = AXIS;
  #isArranged = false; // by the user

  /** Until the user folds one, the threads share the room so that all are in view. */
  update(threads, room, calls) {
    threads.forEach((thread, index) => {
      this.list[index] ??= { index, state: this.#isArranged ? 'folded' : 'open' };
      this.list[index].thread = thread;
    });
    if (!this.#isArranged) this.#share(room, calls);
    this.#place();
  }

  #share(room, calls) {
    const count = this.list.length;
    let rowsLeft = Math.floor((room - AXIS - count * (THREAD_HEAD + THREAD_FOOT)) / ROW);
    const byDepth = this.list.toSorted((a, b) => a.thread.levels - b.thread.levels);
    const isCrowded = rowsLeft < FEWEST_OPEN_ROWS * count;
    byDepth.forEach((track, rank) => {
      const share = Math.floor(rowsLeft / (count - rank)),
        { levels } = track.thread;
      track.state = count === 1 ? 'open' : isCrowded ? 'folded' : levels <= share ? 'open' : 'part';
      if (track.state === 'part') {
        track.rows = share;
        track.first = Math.min(levels - share, this.#lastConstantDepth(track, calls));
      }
      rowsLeft -= Math.min(share, levels);
    });
  }

  /** Frames such as _start and main are open nearly all the time, and say little. */
  #lastConstantDepth({ index, thread }, calls) {
    const middle = (thread.start + thread.end) / 2;
    return calls.depth[calls.innermostAt(index, middle, 0.8 * (thread.end - thread.start))] ?? 0;
  }

  #place() {
    let y = AXIS;
    for (const track of this.list) {
      if (track.state !== 'part') track.first = 0;
      if (track.state !== 'part') track.rows = track.state === 'open' ? Math.max(1, track.thread.levels) : 1;
      track.top = y;
      y = track.bottom = y + THREAD_HEAD + track.rows * ROW + THREAD_FOOT;
    }
    this.height = y;
  }

  set(track, state) {
    this.#isArranged = true;
    track.state = state;
    this.#place();
  }

  toggle(track) {
    this.set(track, track.state === 'folded' ? 'open' : 'folded');
  }

  shows(track, depth) {
    return track.state !== 'folded' && depth >= track.first && depth < track.first + track.rows;
  }

  /** In the content, and not on the canvas. */
  yOf(track, depth) {
    return track.top + THREAD_HEAD + (depth - track.first) * ROW;
  }

  at(y) {
    return this.list[bisect(0, this.list.length, i => this.list[i].bottom > y)];
  }

  between(top, bottom) {
    const first = this.at(top)?.index ?? this.list.length;
    return this.list.slice(first, (this.at(bottom)?.index ?? this.list.length) + 1);
  }

  /** The first and the end of a track's depths that lie between two heights. */
  depthsBetween(track, top, bottom) {
    if (track.state === 'folded') return [0, FOLDED_DEPTHS];
    const rowAt = y => clamp((y - track.top - THREAD_HEAD) / ROW, 0, track.rows);
    return [track.first + Math.floor(rowAt(top)), track.first + Math.ceil(rowAt(bottom))];
  }
}
