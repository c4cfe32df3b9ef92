"""scripted_model.py SCRIPT SEEN COMMAND...: runs COMMAND beside a model that follows a script.

Run it in a new network namespace. It speaks OpenAI's Responses API on that namespace's port 8000.
SCRIPT holds a JSON list of [tool, arguments], one for each turn. SEEN gets the last request.
"""

import fcntl
import http.server
import json
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def name_of(tool, request):
    """An agent puts an MCP server's tools in a namespace, or the server's name before theirs."""
    for entry in request["tools"]:
        if any(inner["name"] == tool for inner in entry.get("tools", [])):
            return {"namespace": entry["name"], "name": tool}
    return {"name": next((entry["name"] for entry in request["tools"]
                          if entry.get("name", "").endswith(tool)), tool)}


def events_for(request, script):
    turn = sum(item.get("type") == "function_call_output" for item in request["input"])
    item = {"type": "message", "id": "msg_end", "role": "assistant",
            "content": [{"type": "output_text", "text": "Done."}]}
    if turn < len(script):
        item = {"type": "function_call", "id": f"fc_{turn}", "call_id": f"call_{turn}",
                "arguments": json.dumps(script[turn][1]), **name_of(script[turn][0], request)}
    response = {"id": f"resp_{turn}", "status": "completed"}
    for kind, fields in [("created", {"response": response}),
                         ("output_item.added", {"item": item, "output_index": 0}),
                         ("output_item.done", {"item": item, "output_index": 0}),
                         ("completed", {"response": response})]:
        event = json.dumps({"type": f"response.{kind}", **fields})
        yield f"event: response.{kind}\ndata: {event}\n\n".encode()


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        Path(sys.argv[2]).write_text(json.dumps(request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.writelines(events_for(request, json.loads(Path(sys.argv[1]).read_text())))


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *sys.argv[3:]]))
