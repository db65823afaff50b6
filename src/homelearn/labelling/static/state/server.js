// Questions to the command that serves this page.

export const NO_ANSWER = "The command does not answer. It may have been stopped.";

export async function ask(name, question = {}, signal = undefined) {
  const request = { method: "POST", body: JSON.stringify(question), priority: "high", signal };
  let response, text;
  try {
    response = await fetch(`api/${name}`, request);
    text = await response.text();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (!response.ok) throw new Error(text);
  return JSON.parse(text);
}
