// Refuses a file that is over the limit before any of it is sent. The server checks again.
const form = document.getElementById("upload");
const file = form.elements.file;

function showSending(isSending) {
  document.getElementById("sending").hidden = !isSending;
  form.querySelector("[type=submit]").disabled = isSending;
}

file.addEventListener("change", () => {
  const isTooLarge = file.files[0]?.size > Number(file.dataset.largest);
  file.setCustomValidity(isTooLarge ? file.dataset.tooLarge : "");
  if (isTooLarge) file.reportValidity();
});
form.addEventListener("submit", () => showSending(true));
addEventListener("pageshow", () => showSending(false)); // as after the Back button
