// The link holds the view, as in #findings?command=GET, so Back, reload and sharing all work.
{
  const FEW = 3; // this many findings are shown open
  const controls = all(".search [name]");
  const marks = all(".filter");
  const folds = all("details[id]");
  let typingIn = null; // a search that is being typed is one entry in the history

  const current = () => {
    const [place, query] = location.hash.slice(1).split(/\?(.*)/);
    return { place, view: new URLSearchParams(query) };
  };

  // Back returns to what was open, focused and in view.
  const remember = (link = location.href) => {
    const open = folds.filter((each) => each.open).map((each) => each.id);
    const focus = all("a").indexOf(document.activeElement);
    history.replaceState({ scrollY, open, focus }, "", link);
  };

  const render = () => {
    const { place, view } = current();
    for (const control of controls) {
      const value = view.get(control.name) ?? "";
      if (control.value !== value) control.value = value;
      control.classList.toggle("set", Boolean(value));
    }
    const pressed = view.get("mark")?.split(",") ?? [];
    marks.forEach((button) => (button.ariaPressed = String(pressed.includes(button.value))));
    for (const link of all("[data-keeps]")) link.href = linkTo(link.hash.slice(1).split("?")[0], view);
    narrow(view);
    const filtersPx = document.getElementById("filters")?.offsetHeight ?? 0; // they stay on top
    document.body.style.setProperty("--filters-height", `${filtersPx}px`);
    all(".finding").forEach((each) => each.classList.toggle("current", each.id === place));
  };

  const openIfFew = () => {
    const shown = all(".finding:not([hidden])");
    const command = current().view.get("command");
    const own = shown.filter((each) => each.dataset.command === command);
    const first = own.length ? own : shown;
    if (first.length <= FEW) first.forEach((each) => (each.open = true));
  };

  const arrive = () => {
    const { place, view } = current();
    const target = document.getElementById(place);
    if (view.size) openIfFew();
    for (let part = target; part; part = part.parentElement) {
      if (part instanceof HTMLDetailsElement) part.open = true;
    }
    if (!target) return;
    const handle = target.querySelector(":scope > summary") ?? Object.assign(target, { tabIndex: -1 });
    handle.focus({ preventScroll: true });
    target.scrollIntoView();
  };

  const show = () => {
    const left = history.state;
    typingIn = null;
    render();
    if (!left) return arrive();
    folds.forEach((each) => (each.open = left.open.includes(each.id)));
    all("a")[left.focus]?.focus({ preventScroll: true });
    scrollTo(0, left.scrollY);
  };

  const go = (link) => {
    remember();
    history[link === location.hash ? "replaceState" : "pushState"](null, "", link);
    show();
    remember();
  };

  // The reader stays in the part that they were reading, however much of the page goes.
  const filter = (name, value, control) => {
    const { view } = current();
    const top = (id) => document.getElementById(id)?.getBoundingClientRect().top;
    const inFindings = name === "by" || (top("conformance") < 0 && top("findings") < innerHeight / 3);
    const place = name === "scenario" ? "scenarios" : inFindings ? "findings" : "conformance";
    const wasStuck = control.form.id === "filters" && Math.abs(top("filters")) < 1;
    if (value) view.set(name, value);
    else view.delete(name);
    if (typingIn !== control) remember();
    history[typingIn === control ? "replaceState" : "pushState"](null, "", linkTo(place, view));
    typingIn = control.type === "search" ? control : null;
    render();
    if (!typingIn) openIfFew();
    if (wasStuck) document.getElementById(place).scrollIntoView();
  };

  for (const control of controls) {
    control.addEventListener("input", () => filter(control.name, control.value, control));
  }
  for (const button of marks) {
    button.addEventListener("click", () => {
      const pressed = marks.filter((each) => (each.ariaPressed === "true") !== (each === button));
      filter("mark", pressed.map((each) => each.value).join(","), button);
    });
  }
  for (const button of all("[data-unfold]")) {
    button.addEventListener("click", () => {
      all(".finding:not([hidden])").forEach((each) => (each.open = Boolean(button.dataset.unfold)));
    });
  }
  for (const link of all("[data-view]")) {
    const view = new URLSearchParams(link.dataset.view);
    if (!document.querySelector("[name=target]")) view.delete("target");
    link.href = linkTo("findings", view);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    const opened = event.target.closest(".finding:not([open]) > summary")?.parentElement;
    if (opened) setTimeout(() => remember(linkTo(opened.id, current().view)));
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.hash);
  });

  // Enter in a search goes to what it found.
  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const hasFindings = event.target.id === "filters" && all(".finding:not([hidden])").length;
    if (hasFindings) go(linkTo("findings", current().view));
  });

  const step = (by) => {
    const handles = all(".finding:not([hidden]) > summary, .result > summary");
    const at = handles.findIndex((each) => each.parentElement.contains(document.activeElement));
    const ahead = () => handles.find((each) => each.getBoundingClientRect().top >= 0);
    (at < 0 ? ahead() : handles[at + by])?.focus();
  };
  const KEYS = {
    "/": () => (document.querySelector("[name=q]") ?? controls[0])?.focus(),
    j: () => step(1),
    k: () => step(-1),
  };
  document.addEventListener("keydown", (event) => {
    const isPlain = !event.ctrlKey && !event.metaKey && !event.altKey;
    if (!isPlain || !(event.key in KEYS) || event.target.matches("input, select")) return;
    event.preventDefault();
    KEYS[event.key]();
  });

  history.scrollRestoration = "manual";
  addEventListener("popstate", show);
  addEventListener("scrollend", () => remember());
  show();
}
