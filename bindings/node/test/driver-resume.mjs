// Approves a driver's paused run in a process of its own, and prints the answer and what ran.
const [file, name, folder, url] = process.argv.slice(2);
const driver = new (await import(`./drivers/${file}`))[name](folder, url);
console.log(JSON.stringify([(await driver.answer(true)).answer, driver.ran]));
