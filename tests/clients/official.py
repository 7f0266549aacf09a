"""Drives `wardsh mcp` with the official client, and prints what it saw as JSON."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(wardsh, mode):
    server = StdioServerParameters(command=wardsh, args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        progress = []

        async def note(_done, _total, message):
            progress.append(message)

        async def call(name, **arguments):
            return await client.call_tool(name, arguments, progress_callback=note)

        tools = (await client.list_tools()).tools
        await call("shell", command="mkdir -p sub; cd sub; export KEPT=yes")
        kept = await call("shell", command="echo $KEPT ${PWD##*/}; sleep 2.5")
        masked = await call("probe", args=["echo $TOKEN"])
        refused = await call("shell", command="env")
        seen = {
            "version": client.protocol_version,
            "readOnly": {tool.name: tool.annotations.read_only_hint for tool in tools},
            "kept": kept.structured_content["stdout"],
            "masked": masked.content[0].text,
            "refused": refused.is_error,
            "progress": progress,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
