// Ctrl+Enter, or Cmd+Enter, runs the query.
const editor = document.getElementById("id_sql");

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
});
