// Usage: node dh_view_in_node.js VIEWER.js PROFILE.json
// Loads a profile into Valgrind's own viewer, on the least of a page that it needs, and prints the page's text.
const fs = require("fs");
const vm = require("vm");

class Element {
  constructor(text = "") {
    Object.assign(this, { text, childNodes: [], selectedIndex: 0, style: {}, classList: { add() {}, contains() {} } });
  }
  set textContent(text) { this.text = text; }
  get textContent() { return this.text + this.childNodes.map((child) => child.textContent).join(""); }
  appendChild(child) { child.parentNode = this; this.childNodes.push(child); return child; }
  cloneNode() { return new Element(); }
  replaceChild(fresh, old) { fresh.parentNode = this; this.childNodes[this.childNodes.indexOf(old)] = fresh; }
}

const [viewer, profile] = process.argv.slice(2);
const document = {
  body: new Element(),
  location: { search: "" },
  createElement: () => Object.assign(new Element(), { files: [{ name: profile }] }),
  createTextNode: (text) => new Element(text),
};
class FileReader {
  readAsText(file) { this.onload({ target: { result: fs.readFileSync(file.name, "utf8") } }); }
}
vm.runInNewContext(fs.readFileSync(viewer, "utf8") + "\nonLoad(); loadFile();",
                   { document, FileReader, URLSearchParams, performance, console });
console.log(document.body.textContent);
