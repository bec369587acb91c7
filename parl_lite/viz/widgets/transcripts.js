// A line of a transcript. Only what the orchestrator wrote is in the loss.
function transcriptLine([subagent, spans, note]) {
  const span = ([words, written]) =>
    written && !subagent ? html("mark", {}, words) : html("span", { class: written ? "frozen" : "told" }, words);
  const label = subagent ? [html("span", { class: "who" }, `subagent ${subagent}`), " "] : [];
  const ending = note ? [html("span", { class: "who" }, `✗ ${note}`)] : [];
  return html("div", { class: subagent ? "subagent" : "" }, ...label, ...spans.flatMap((x) => [span(x), " "]), ...ending);
}

function render({ model, el }) {
  const { transcripts, answers } = model.get("data");
  return keepDrawn(model, el, ["reward", "task", "update"], () => {
    const [lines, summary] = transcripts[model.get("reward")][model.get("update")][model.get("task")];
    return [
      html("p", { class: "verdict", role: "status" }, `${summary} The right answers: ${answers[model.get("task")]}.`),
      html("p", { class: "key" }, html("mark", {}, "written, and in the loss"),
        html("span", { class: "frozen" }, "written by a frozen subagent"), html("span", { class: "told" }, "told to the agent")),
      html("div", { class: "transcript" }, ...lines.map(transcriptLine)),
    ];
  });
}

export default { render };
