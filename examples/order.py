from hellig import Bot, Context

bot = Bot()
PRICES = {"Coffee": 3, "Tea": 2, "Bun": 4}


@bot.tool
def place_order(quantities: dict[str, int]) -> int:
    print("order", quantities)  # Call your shop here.
    return sum(PRICES[item] * quantity for item, quantity in quantities.items())


@bot.flow(description="Order from the cafe")
async def order(ctx: Context) -> None:
    quantities: dict[str, int] = {}
    while (item := await ctx.ask("What would you like?", choices=[*PRICES, "Done"])) != "Done":
        while (quantity := await ctx.ask(t"{item}: how many?", type=int)) < 1:
            await ctx.say("Please order at least one.")
        quantities[item] = quantities.get(item, 0) + quantity
    if quantities:
        await ctx.say(f"Ordered. The total is ${await place_order(quantities)}.")
    else:
        await ctx.say("Nothing was ordered.")
