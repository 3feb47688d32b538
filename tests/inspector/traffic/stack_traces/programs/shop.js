const prices = { apple: { cents: 3 } };
function priceOf(fruit) {
  return prices[fruit].cents;
}
function price(fruit) {
  try {
    return priceOf(fruit);
  } catch (error) {
    throw new Error("the price is unknown\nask the shop", { cause: error });
  }
}
const how = process.argv[2];
if (how == "uncaught") priceOf("kiwi");
if (how == "cause") try { price("kiwi"); } catch (error) { console.error("Tool failed:", error); }
if (how == "library") try { require("zod").z.object({ count: require("zod").z.number() }).parse({}); } catch (error) { console.error(error); }
if (how == "system") require("fs").promises.readFile("prices.json").then(() => {});
