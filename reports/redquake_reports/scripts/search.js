// Narrows commands and findings to those with every word typed, and any standing pressed.
{
  const makeSearchable = (scope) => {
    const input = scope.querySelector(".search input");
    const filters = [...scope.querySelectorAll(".filter")];
    const items = [...scope.querySelectorAll("[data-words]")];

    const narrow = () => {
      const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
      const pressed = filters.filter((each) => each.ariaPressed === "true");
      const wanted = pressed.map((each) => each.dataset.standing);
      for (const item of items) {
        const text = item.dataset.words.toLowerCase();
        const standings = item.dataset.standings.split(",");
        const stands = !wanted.length || wanted.some((each) => standings.includes(each));
        item.hidden = !(stands && words.every((word) => text.includes(word)));
      }
      for (const group of scope.querySelectorAll("[data-group]")) {
        group.hidden = !group.querySelector("[data-words]:not([hidden])");
      }
      const shown = items.filter((item) => !item.hidden).length;
      const count = shown === 1 ? "1 match" : `${shown || "No"} matches`;
      const status = scope.querySelector(".search [role=status]");
      status.textContent = words.length || wanted.length ? count : "";
    };

    input.addEventListener("input", narrow);
    for (const filter of filters) {
      filter.addEventListener("click", () => {
        filter.ariaPressed = String(filter.ariaPressed !== "true");
        narrow();
      });
    }
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.matches("input, select")) return;
      event.preventDefault();
      scope.closest("details")?.setAttribute("open", "");
      input.focus();
    });
  };

  document.querySelectorAll("[data-searched]").forEach(makeSearchable);
}
