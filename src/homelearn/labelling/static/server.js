// Questions to the command. A refusal becomes an Error with its message.

export async function ask(name, question = {}) {
  let response;
  try {
    response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(question) });
  } catch {
    throw new Error("homelearn label has stopped. Start it again, and open the new address.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
