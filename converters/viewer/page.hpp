// The page that hands a trace to Perfetto. Its UI fetches from no port but 9001, and takes posted bytes from any.
#pragma once

namespace warptape::viewer {

constexpr const char* kPage = R"html(<!doctype html>
<meta charset="utf-8">
<title>Warptape</title>
<body style="margin: 0; font-family: sans-serif">
<p id="status" style="margin: 1em">Loading Perfetto. With no internet, run <code>warptape view --ui DIR</code>.</p>
<iframe id="ui" style="position: fixed; inset: 0; width: 100%; height: 100%; border: 0; visibility: hidden"></iframe>
<script type="module">
const frame = document.getElementById("ui");
const { ui, title } = await (await fetch("settings")).json();
const buffer = await (await fetch("trace")).arrayBuffer();
document.title = title;
frame.src = ui;
const origin = new URL(frame.src).origin;
let pings = setInterval(() => frame.contentWindow.postMessage("PING", origin), 100);
addEventListener("message", (message) => {
  if (message.source !== frame.contentWindow || message.data !== "PONG" || !pings) return;
  pings = clearInterval(pings);
  frame.style.visibility = "visible";
  frame.contentWindow.postMessage({ perfetto: { buffer, title } }, origin, [buffer]);
});
</script>
)html";

}  // namespace warptape::viewer
