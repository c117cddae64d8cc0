// Narrows commands, findings and scenarios to a view: the URLSearchParams of the page's link.
const all = (selector, scope = document) => [...scope.querySelectorAll(selector)];
const linkTo = (place, view) => `#${place}${view.size ? `?${view}` : ""}`;
const narrow = (() => {
  const FILTERS = ["q", "group", "command", "kind", "cause", "target", "mark"];
  const MANY = "Many commands";
  const LONG_LIST = 12; // of findings; a longer one starts with its causes
  const WORSE_THAN_PASSED = ["differs", "known", "never succeeded"];
  const SHARED = "Findings that are shared with other commands";
  const rows = all("[data-row]");
  const findings = all(".finding");
  const names = new Set(all("[name=command] option").map((each) => each.value.toLowerCase()));
  const listOf = (text) => (text ? text.split(",") : []);
  const share = (count, of, noun) =>
    (count < of ? `${count} of ${of}` : of) + (noun ? ` ${noun}${of === 1 ? "" : "s"}` : "");

  // Text must have every word. Commas part alternatives, and so do spaces between command names.
  const matcher = (query) => {
    const alternatives = listOf(query?.toLowerCase())
      .map((part) => part.split(/\s+/).filter(Boolean))
      .filter((words) => words.length)
      .flatMap((words) => {
        const areCommands = words.every((word) => names.has(word)) && !names.has(words.join(" "));
        return areCommands ? words.map((word) => [word]) : [words];
      });
    return (...texts) => {
      const text = texts.join(" ").toLowerCase();
      const has = (words) => words.every((word) => text.includes(word));
      return !alternatives.length || alternatives.some(has);
    };
  };

  const filtersOf = (view) => ({
    matches: matcher(view.get("q")),
    cause: view.get("cause"), // one only, as it may have commas
    allows: (name, ...values) =>
      !view.get(name) || listOf(view.get(name)).some((wanted) => values.includes(wanted)),
  });

  const narrowCommands = ({ matches, allows, cause }) => {
    const counts = {};
    const ofCause = findings
      .filter((finding) => finding.dataset.cause === cause)
      .flatMap((finding) => listOf(finding.dataset.commands));
    for (const row of rows) {
      const [name, group] = [row.dataset.row, row.closest("[data-group]").dataset.group];
      const cells = [row, ...row.children]
        .map((each) => each.dataset)
        .filter((cell) => cell.mark && allows("target", cell.target));
      const marks = new Set(cells.map((cell) => cell.mark));
      if (WORSE_THAN_PASSED.some((mark) => marks.has(mark))) marks.delete("passed");
      const fits =
        allows("group", group) &&
        allows("command", name) &&
        (!cause || ofCause.includes(name)) &&
        allows("kind", ...cells.flatMap((cell) => listOf(cell.kinds))) &&
        matches(name, group, ...cells.map((cell) => cell.options));
      if (fits) marks.forEach((mark) => (counts[mark] = (counts[mark] ?? 0) + 1));
      row.hidden = !(fits && allows("mark", ...marks));
    }
    for (const group of all("[data-group]")) {
      group.hidden = !group.querySelector("[data-row]:not([hidden])");
    }
    for (const cell of all("[data-column]")) cell.hidden = !allows("target", cell.dataset.column);
    for (const button of all(".filter")) {
      button.querySelector(".count").textContent = counts[button.value] ?? 0;
    }
    return rows.filter((row) => !row.hidden).length;
  };

  // The heading that a finding stands under in this view; none if it is filtered away.
  const headingOf = ({ dataset: its }, { matches, allows, cause }, byCommand) => {
    const fits = (commands, groups) =>
      allows("command", ...commands) &&
      allows("group", ...groups) &&
      matches(its.words, ...commands, ...groups);
    if (!["target", "mark", "kind"].every((name) => allows(name, its[name]))) return null;
    if (cause && cause !== its.cause) return null;
    if (fits([its.command], [its.ownGroup])) {
      return byCommand ? its.command || MANY : its.cause;
    }
    return fits(listOf(its.commands), listOf(its.groups)) ? SHARED : null;
  };

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  const narrowFindings = (filters, view) => {
    const byCommand = view.get("by") === "command";
    const groups = Map.groupBy(findings, (finding) => headingOf(finding, filters, byCommand));
    const headings = [...groups.keys()].filter((each) => each && each !== SHARED);
    if (byCommand) headings.sort();
    if (groups.has(SHARED)) headings.push(SHARED);
    const hidden = new Set(groups.get(null));
    findings.forEach((finding) => (finding.hidden = hidden.has(finding)));
    // A heading leads to the view of its findings alone.
    const titled = (tag, text) => {
      const narrower = new URLSearchParams(view);
      narrower.set(byCommand ? "command" : "cause", text);
      const link = element("a", { href: linkTo("findings", narrower) }, text);
      const count = element("span", { className: "faint" }, groups.get(text).length);
      return element(tag, {}, [SHARED, MANY].includes(text) ? text : link, " ", count);
    };
    const parts = headings.flatMap((text) => [titled("h4", text), ...groups.get(text)]);
    document.querySelector(".finding-list")?.replaceChildren(...parts, ...hidden);
    const found = findings.length - hidden.size;
    const causes = !byCommand && found > LONG_LIST && headings.length > 1 ? headings : [];
    document.querySelector(".causes")?.replaceChildren(...causes.map((text) => titled("p", text)));
    return found;
  };

  const narrowNotCompared = ({ matches, allows }, view) => {
    const isAsked = view.get("q")?.trim() || view.get("command");
    const items = all("#not-compared li");
    for (const item of items) {
      const name = item.firstChild.textContent;
      const fits = allows("target", item.dataset.target) && allows("command", name.split(" ")[0]);
      item.hidden = !(isAsked && fits && matches(name));
    }
    const count = items.filter((item) => !item.hidden).length;
    document.getElementById("not-compared").hidden = !count;
    return count;
  };

  const say = (selector, text) => all(selector).forEach((each) => (each.textContent = text));

  const narrowConformance = (view) => {
    const filters = filtersOf(view);
    const isFiltered = FILTERS.some((name) => view.get(name));
    const commands = narrowCommands(filters);
    const found = narrowFindings(filters, view);
    const others = narrowNotCompared(filters, view);
    say("#commands .shown", share(commands, rows.length));
    say("#findings .shown", share(found, findings.length));
    const tally = [
      share(commands, rows.length, "command"),
      share(found, findings.length, "finding") + (filters.cause ? ", of one cause" : ""),
      ...(others ? [`${others} not compared`] : []),
    ];
    const status = commands + found + others ? tally.join(", ") : "No matches";
    say("#filters [role=status]", isFiltered ? status : "");
    all("[data-clears]").forEach((link) => (link.hidden = !isFiltered));
  };

  const narrowScenarios = (query) => {
    const [matches, scenarios] = [matcher(query), all(".scenarios [data-words]")];
    scenarios.forEach((row) => (row.hidden = !matches(row.dataset.words)));
    const count = scenarios.filter((row) => !row.hidden).length;
    say("#scenarios [role=status]", share(count, scenarios.length, "scenario"));
  };

  return (view) => {
    if (document.getElementById("conformance")) narrowConformance(view);
    narrowScenarios(view.get("scenario"));
  };
})();
