// Copying to the clipboard, which browsers allow only over HTTPS and on localhost.

// Show the promised text in the text area `field`, and copy it. Return whether that was allowed;
// otherwise the text is left selected.
export async function copyText(textPromise, field) {
  // Safari allows a write only during the click, so the item is created before its text arrives.
  const write = async () => navigator.clipboard.write([new ClipboardItem({ "text/plain": textPromise })]);
  const [text, isCopied] = await Promise.all([textPromise, write().then(() => true, () => false)]);
  field.value = text;
  field.hidden = false;
  if (!isCopied) field.select();
  return isCopied;
}
