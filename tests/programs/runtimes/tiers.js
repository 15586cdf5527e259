// Code that is optimised and deoptimised, a regular expression, and a WebAssembly trap, which is a signal.
function sum(values) {
    let total = 0;
    for (const value of values) total += value;
    return total;
}
const numbers = Array.from({ length: 1000 }, (_, i) => i);
let total = 0;
for (let round = 0; round < 1000; round++) total += sum(numbers);
console.log(total, sum(["a", 1.5]), "abcabd".repeat(100).match(/ab[cd]/g).length);

// (module (memory 1) (func (export "f") (result i32) (i32.load (i32.const -1))))
const sections = "0061736d01000000 0105016000017f 03020100 0503010001 07050101660000 0a09010700417f2802000b";
const code = new WebAssembly.Module(Buffer.from(sections.replaceAll(" ", ""), "hex"));
try {
    new WebAssembly.Instance(code).exports.f();
} catch (error) {
    console.log(error.message);
}
