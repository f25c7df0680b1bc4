// Lists all that has taken effect in a page and should have stayed text.
(() => {
  const tags = `a b blockquote br code dd del details div dl dt em footer h1 h2 h3 h4 h5 h6 header hr img input li
    main nav ol p pre section span strong summary table tbody td th thead time tr ul`.split(/\s+/);
  const attributes = "alt checked class dir disabled href id open src start style type".split(" ");
  const effects = window.tookEffect ? ["a script ran"] : [];
  for (const element of document.body.querySelectorAll("*")) {
    const isWrong = ({ name, value }) =>
      !attributes.includes(name) ||
      (name === "href" && !/^(#|https?:\/\/|mailto:)/i.test(value)) ||
      (name === "src" && !/^data:image\/(png|jpeg|gif|webp);base64,/.test(value)) ||
      (name === "style" && !/^text-align: \w+$/.test(value)) ||
      (name === "type" && !(value === "checkbox" && element.disabled)) ||
      (name === "class" && value === "raw");
    if (!tags.includes(element.localName) || [...element.attributes].some(isWrong)) {
      effects.push(element.outerHTML.slice(0, 120));
    }
  }
  return effects;
})()
