// A timeline places everything in percent, so to zoom is to widen it, and to pan is to scroll.
{
  const ZOOM_STEP = 1.6;
  const MAX_WIDTH_PX = 60000;
  const CLOSE_PX = 4000; // from this width on, the fine ticks have room
  const PIN_PX = 22;
  const GAP_PX = 4; // between labels
  const READABLE_PX = 70; // a label that its bar clips to less is hidden
  const BY_IMPORTANCE = [".culprit", ".witness", ".fault", ".election", "*"];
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
      this.chart.style.width = "100%"; // it opens whole, so the fault and the proof are in view
      new ResizeObserver(() => this.declutter()).observe(this.chart);
    }

    get widthPx() {
      return this.chart.getBoundingClientRect().width;
    }

    // Where there is no room for all, lesser pins shrink to dots and lesser labels are hidden.
    declutter() {
      if (!this.widthPx) return;
      const ranked = (marks) => [
        ...new Set(BY_IMPORTANCE.flatMap((kind) => marks.filter((mark) => mark.matches(kind)))),
      ];
      const parts = (selector) => [...this.chart.querySelectorAll(selector)];
      const pins = ranked(parts(".pin"));
      const labels = [
        ...pins.map((pin) => pin.querySelector(".label")),
        ...ranked(parts(":scope > svg:not(.pin, .sent)")).map((bar) => bar.querySelector("text")),
        ...parts(".tick text"),
      ];
      parts(".minor, .crowded").forEach((part) => part.classList.remove("minor", "crowded"));
      pins.forEach((pin) => pin.querySelector(".label").removeAttribute("dx"));

      const frame = this.chart.getBoundingClientRect();
      const taken = [];
      const take = (box) => {
        const meets = (other) =>
          box.left < other.right && other.left < box.right &&
          box.top + 2 < other.bottom && other.top + 2 < box.bottom;
        return !taken.some(meets) && taken.push(box);
      };
      const boxOf = (pin) => {
        const [x, y] = [frame.left + this.placePx(pin), frame.top + pin.y.baseVal.value];
        return new DOMRect(x - PIN_PX / 2, y - PIN_PX / 2, PIN_PX, PIN_PX);
      };
      const minor = new Set(pins.filter((pin) => !take(boxOf(pin))));
      const shifts = new Map();
      const crowded = labels.filter((label) => {
        const [box, owner] = [label.getBoundingClientRect(), label.parentElement];
        if (!box.width) return false;
        if (owner.matches(".pin")) {
          shifts.set(label, Math.min(0, frame.right - box.right));
          box.x += shifts.get(label);
        } else if (owner.matches("svg")) {
          const bar = owner.querySelector("rect").getBoundingClientRect();
          const mustBeWhole = pins.length || owner.matches(".fault") || bar.width < READABLE_PX;
          if (mustBeWhole && box.right > bar.right) return true;
          box.width = Math.max(0, Math.min(box.right, bar.right) - box.left); // its bar clips it
        }
        const isInFrame = box.right <= frame.right + 1;
        box.width += GAP_PX;
        return minor.has(owner) || !isInFrame || !take(box);
      });
      minor.forEach((pin) => pin.classList.add("minor"));
      crowded.forEach((label) => label.classList.add("crowded"));
      shifts.forEach((shift, label) => label.setAttribute("dx", shift));
    }

    // The point at `anchorPx` from the view's left edge stays where it is.
    zoomTo(wantedPx, anchorPx = this.anchorPx()) {
      const share = (this.view.scrollLeft + anchorPx) / this.widthPx;
      const fits = wantedPx <= this.view.clientWidth + 1;
      this.chart.style.width = fits ? "100%" : `${Math.min(wantedPx, MAX_WIDTH_PX)}px`;
      this.view.scrollLeft = share * this.widthPx - anchorPx;
      this.chart.classList.toggle("close", this.widthPx >= CLOSE_PX);
    }

    // The chosen mark or the culprit if it is in view, and otherwise the middle.
    anchorPx() {
      const mark = this.chosen ?? this.chart.querySelector(".culprit");
      const atPx = mark ? this.placePx(mark) - this.view.scrollLeft : -1;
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
