"""Tasks work on one project side by side, and only those that pass the check are kept."""

import asyncio

import hutch

TASKS = {
    "add-greeting": "echo 'print(\"hello\")' > greet.py",
    "add-farewell": "echo 'print(\"bye\"' > farewell.py",
}
CHECK = "for file in *.py; do python3 -B $file || exit; done"


async def attempt(name: str, work: str) -> None:
    async with hutch.AsyncSandbox(draft=name) as box:
        await box.run(work)
        if (await box.run(CHECK)).ok:
            print(await box.diff())
            print(name, "kept:", *(await box.apply()).applied)
        else:
            await box.discard()
            print(name, "dropped")


async def main() -> None:
    await asyncio.gather(*(attempt(name, work) for name, work in TASKS.items()))


asyncio.run(main())
