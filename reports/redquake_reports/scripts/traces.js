// Shows the trace of the message that is picked, from the list or on the lateness plot.
for (const part of document.querySelectorAll(".traces")) {
  const list = part.querySelector("select");
  const points = part.querySelectorAll(".sign");
  const traces = part.querySelectorAll(".trace");

  const show = (picked) => {
    list.selectedIndex = picked;
    points.forEach((point, number) => point.classList.toggle("chosen", number === picked));
    traces.forEach((trace, number) => (trace.hidden = number !== picked));
  };
  list.addEventListener("change", () => show(list.selectedIndex));
  points.forEach((point, number) => point.addEventListener("click", () => show(number)));
  show(0);
}
