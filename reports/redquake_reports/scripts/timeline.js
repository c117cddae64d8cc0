// A timeline places everything in percent, so to zoom is to widen it, and to pan is to scroll.
{
  const ZOOM_STEP = 1.6;
  const MAX_WIDTH_PX = 60000;
  const CLOSE_PX = 4000; // from this width on, the fine ticks have room
  const SQUEEZE = 0.85; // labels still have room at this share of their natural width
  const DRAG_PX = 4;
  const KEYS = {
    "+": "in", "=": "in", "-": "out", 0: "fit", ArrowDown: "next", ArrowUp: "previous",
  };

  class Timeline {
    constructor(figure) {
      this.view = figure.querySelector(".scroll");
      this.chart = figure.querySelector(".chart");
      this.readout = figure.querySelector(".readout");
      this.sentences = [...(figure.closest(".story")?.querySelectorAll("li") ?? [])];
      const marks = this.sentences.length ? ".pin" : ":scope > svg:not(.bystander)";
      const across = (mark) => parseFloat(mark.getAttribute("x"));
      this.marks = [...this.chart.querySelectorAll(marks)].sort((a, b) => across(a) - across(b));
      this.naturalPx = Number(this.chart.getAttribute("width")) || 0;
      this.chosen = null;

      this.actions = {
        in: () => this.zoomTo(this.widthPx * ZOOM_STEP),
        out: () => this.zoomTo(this.widthPx / ZOOM_STEP),
        fit: () => this.zoomTo(0),
        next: () => this.step(1),
        previous: () => this.step(-1),
      };
      for (const button of figure.querySelectorAll("[data-zoom]")) {
        button.addEventListener("click", this.actions[button.dataset.zoom]);
      }
      this.sentences.forEach((sentence, number) => {
        sentence.addEventListener("click", () => this.choose(this.marks[number], true));
      });
      this.view.addEventListener("keydown", (event) => this.onKey(event));
      this.view.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
      this.view.addEventListener("pointerdown", (event) => this.onPress(event));
      this.whenFirstShown(() => this.open());
    }

    get widthPx() {
      return this.chart.getBoundingClientRect().width;
    }

    whenFirstShown(act) {
      const observer = new ResizeObserver(() => {
        if (!this.view.clientWidth) return;
        observer.disconnect();
        act();
      });
      observer.observe(this.view);
    }

    // Whole if it can still be read so, and otherwise at the place where it goes wrong.
    open() {
      this.zoomTo(this.naturalPx * SQUEEZE <= this.view.clientWidth ? 0 : this.naturalPx);
      this.centre(this.chart.querySelector(".culprit") ?? this.marks.at(-1));
    }

    // The point at `anchorPx` from the view's left edge stays where it is.
    zoomTo(wantedPx, anchorPx = this.anchorPx()) {
      const share = (this.view.scrollLeft + anchorPx) / this.widthPx;
      const fits = wantedPx <= this.view.clientWidth + 1;
      this.chart.style.width = fits ? "100%" : `${Math.min(wantedPx, MAX_WIDTH_PX)}px`;
      this.view.scrollLeft = share * this.widthPx - anchorPx;
      this.chart.classList.toggle("close", this.widthPx >= CLOSE_PX);
      this.chart.classList.toggle("crowded", this.widthPx < this.naturalPx * SQUEEZE - 1);
    }

    // The chosen mark if it is in view, and otherwise the middle.
    anchorPx() {
      const atPx = this.chosen ? this.placePx(this.chosen) - this.view.scrollLeft : -1;
      return atPx >= 0 && atPx <= this.view.clientWidth ? atPx : this.view.clientWidth / 2;
    }

    placePx(mark) {
      return (parseFloat(mark.getAttribute("x")) / 100) * this.widthPx;
    }

    centre(mark) {
      this.view.scrollLeft = this.placePx(mark) - this.view.clientWidth / 2;
    }

    choose(mark, scroll) {
      this.chosen?.classList.remove("chosen");
      this.chosen = mark;
      mark.classList.add("chosen");
      this.sentences.forEach((sentence, number) => {
        sentence.classList.toggle("chosen", this.marks[number] === mark);
      });
      this.readout.textContent = mark.querySelector("title").textContent;
      if (scroll) this.centre(mark);
    }

    step(by) {
      const at = this.marks.indexOf(this.chosen);
      this.choose(this.marks.at(at < 0 ? Math.min(by, 0) : (at + by) % this.marks.length), true);
    }

    onKey(event) {
      if (!(event.key in KEYS) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.actions[KEYS[event.key]]();
    }

    // A pinch on a trackpad comes as the wheel with Ctrl.
    onWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const anchorPx = event.clientX - this.view.getBoundingClientRect().left;
      this.zoomTo(this.widthPx * ZOOM_STEP ** (-event.deltaY / 100), anchorPx);
    }

    // A press is a drag if it moves, and otherwise chooses what is under it.
    onPress(press) {
      if (press.button || !this.chart.contains(press.target)) return;
      const startPx = this.view.scrollLeft;
      const until = new AbortController();
      const listen = (type, act) => addEventListener(type, act, { signal: until.signal });
      listen("pointermove", (move) => {
        this.view.scrollLeft = startPx + press.clientX - move.clientX;
      });
      listen("pointercancel", () => until.abort());
      listen("pointerup", (release) => {
        until.abort();
        const mark = press.target.closest(".chart > svg:has(title)");
        if (mark && Math.abs(release.clientX - press.clientX) < DRAG_PX) this.choose(mark, false);
      });
    }
  }

  document.querySelectorAll(".timeline").forEach((figure) => new Timeline(figure));
}
