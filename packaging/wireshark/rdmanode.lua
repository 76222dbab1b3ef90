-- SPDX-License-Identifier: MIT
-- A Wireshark dissector for rdmanode's trunks. Documentation/protocol.md has the format.
--
-- A trunk is older than most captures, so it is known by the shape of its buffers, and not by its
-- handshake.

local proto = Proto("rdmanode", "rdmanode trunk")

local function from_zero(names)
	local values = {}

	for i, name in ipairs(names) do values[i - 1] = name end
	return values
end

local types = {
	"OPEN", "ACCEPT", "MESSAGE", "BEGIN", "PART", "ACK", "SHUTDOWN", "CLOSE", "SIGNAL", "ALIKE",
}
local signals = { "REQUEST", "PORT", "ACCEPT", "READY", "END" }
local spaces = from_zero { "PROGRAM", "JOB", "RANK" }
local reasons = from_zero {
	"NONE", "GONE", "REJECTED", "NO_NAME", "BACKLOG", "WRONG_UID", "QUOTA", "NO_MEMORY",
	"NO_SLOT", "TIMEOUT", "PROTOCOL", "VERSION", "NO_LISTENER", "UNREACHABLE", "NO_ROUTE",
	"NO_DEVICE", "SILENT", "WRONG_KEY", "GENERATION", "SIZE", "DUPLICATE", "LEFT", "DEADLINE",
	"CLIENTS", "WRONG_PEER",
}

local fields = {}

-- The members of a struct. A size of 0 is a length that only the packet knows.
local function member(make, size)
	return function(name, label, ...)
		fields[name] = fields[name] or make("rdmanode." .. name, label, ...)
		return { field = fields[name], size = size }
	end
end

local u8, u16 = member(ProtoField.uint8, 1), member(ProtoField.uint16, 2)
local u32 = member(ProtoField.uint32, 4)
local function bytes(size, ...) return member(ProtoField.bytes, size)(...) end
local function skip(size) return { size = size } end

local function struct(members)
	members.size = 0
	for _, each in ipairs(members) do members.size = members.size + each.size end
	return members
end

local max_message, window = u32("max_message", "Largest message"), u32("window", "Window")
local uid, received = u32("uid", "User"), u32("received", "Messages queued so far")
local name = member(ProtoField.string, 0)("name", "Name").field
local data = bytes(0, "data", "Data").field

local hello = struct {
	skip(4), u16("hello.oldest", "Oldest version"), u16("hello.newest", "Newest version"),
	u32("hello.features", "Features", base.HEX), u32("hello.buffer_size", "Buffer size"),
	u16("hello.depth", "Depth"), skip(2), u32("hello.slots", "Slots"),
	u32("hello.peer_timeout_ms", "Peer timeout, ms"), u32("hello.idle_timeout_ms", "Idle timeout, ms"),
	bytes(16, "hello.instance", "Instance"),
}
local buffer_head = struct { u16("credits", "Link credits"), skip(6) }
local frame_head = struct {
	u32("slot", "Slot"), u8("type", "Type", base.DEC, types), u8("flags", "Flags", base.HEX),
	u16("len", "Length"),
}
local bodies = {
	OPEN = struct { max_message, window, uid, u8("space", "Name space", base.DEC, spaces), skip(3) },
	ACCEPT = struct { max_message, window, uid, skip(4) },
	MESSAGE = struct {},
	ALIKE = struct {},
	BEGIN = struct { u32("message_len", "Message length") },
	PART = struct {},
	ACK = struct { u32("credit", "Credit returned"), received },
	SHUTDOWN = struct {},
	CLOSE = struct { u32("reason", "Reason", base.DEC, reasons), received },
	SIGNAL = struct {
		u8("signal.type", "Signal", base.DEC, signals), u8("signal.from_asker", "From the asker"),
		u8("signal.reads_in", "READs in"), u8("signal.reads_out", "READs out"),
		u32("signal.id", "Connection"), u32("signal.qp", "QP", base.HEX), u32("signal.psn", "PSN"),
		u8("signal.rnr_retries", "RNR retries"), u8("signal.reason", "Reason", base.DEC, reasons),
		u16("signal.port", "Port"), bytes(12, "signal.token", "Token"),
	},
}
local malformed = ProtoExpert.new("rdmanode.malformed", "Bad or cut-off frame",
	expert.group.MALFORMED, expert.severity.ERROR)

proto.fields = fields
proto.experts = { malformed }

local function show_struct(tree, range, members)
	local at = 0

	for _, each in ipairs(members) do
		if each.field then tree:add_le(each.field, range(at, each.size)) end
		at = at + each.size
	end
end

local function show_summary(pinfo, text)
	pinfo.cols.protocol = "rdmanode"
	pinfo.cols.info = text
end

-- The frames of a buffer as far as they are sound, and whether that is all of it.
local function split(buffer)
	local frames, at = {}, buffer_head.size

	while at + frame_head.size <= buffer:len() do
		local kind, len = types[buffer(at + 4, 1):uint()], buffer(at + 6, 2):le_uint()
		local size = frame_head.size + len

		if not kind or len < bodies[kind].size or at + size > buffer:len() then break end
		frames[#frames + 1] = { kind = kind, range = buffer(at, size) }
		at = at + size + -size % 8
	end
	return frames, at == buffer:len()
end

-- Returns the frame's part of the summary.
local function show_frame(tree, frame)
	local range, body = frame.range, bodies[frame.kind]
	local text = string.format("%s[%d]", frame.kind, range(0, 4):le_uint())
	local item, at = tree:add(range, text), frame_head.size + body.size

	show_struct(item, range, frame_head)
	if body.size > 0 then show_struct(item, range(frame_head.size), body) end
	if frame.kind == "OPEN" then
		local len = range(at - 3, 1):uint()

		if len == 0 or at + len > range:len() then
			item:add_proto_expert_info(malformed)
			return text
		end
		item:add(name, range(at, len))
		at = at + len
	end
	if at < range:len() then item:add(data, range(at)) end
	return text
end

-- By flow, which is one direction of a QP: the packet that showed it to be a trunk, and the pieces
-- of its unfinished SEND. By packet: the SEND that it finished.
local trunks, pieces, sends

function proto.init()
	trunks, pieces, sends = {}, {}, {}
end

local function show_buffer(buffer, flow, pinfo, root)
	if buffer:len() < buffer_head.size then return false end

	local frames, sound = split(buffer)
	if not trunks[flow] and sound and #frames > 0 and buffer(2, 6):uint64() == UInt64(0) then
		trunks[flow] = pinfo.number
	end
	if not trunks[flow] or pinfo.number < trunks[flow] then return false end

	local tree, summary = root:add(proto, buffer()), {}
	show_struct(tree, buffer(), buffer_head)
	for i, frame in ipairs(frames) do summary[i] = show_frame(tree, frame) end
	if not sound then
		tree:add_proto_expert_info(malformed)
		summary[#summary + 1] = "[malformed]"
	end
	show_summary(pinfo, #summary > 0 and table.concat(summary, " ") or "Heartbeat")
	return true
end

-- The handshake

local private_data = {
	Field.new("infiniband.cm.req.ip_cm.private"), Field.new("infiniband.cm.rep.private"),
	Field.new("infiniband.cm.rej.private"), Field.new("iwarp_mpa.privatedata"),
}

local function show_hello(range, pinfo, root)
	-- On iWARP, four bytes of MPA's own may come first.
	for _, at in ipairs { 0, 4 } do
		if at + hello.size <= range:len() and range:raw(at, 4) == "NODE" then
			show_struct(root:add(proto, range(at, hello.size)), range(at), hello)
			return show_summary(pinfo, "Hello")
		end
	end
end

-- InfiniBand and RoCE. Wireshark offers their payloads a packet at a time, and to others that would
-- take some of ours, so this looks at each packet after all the rest have.

local SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0, 1, 2, 4
local bth, crc = Field.new("infiniband.bth"), Field.new("infiniband.invariant.crc")

-- Returns the bytes of the SEND that this piece finishes, unless some are missing.
local function reassemble(flow, opcode, psn, payload)
	pieces[flow] = opcode == SEND_FIRST and { first = psn } or pieces[flow]

	local send = pieces[flow]
	if not send then return end
	send[(psn - send.first) % 2 ^ 24 + 1] = payload:raw()
	if opcode ~= SEND_LAST then return end

	local count = (psn - send.first) % 2 ^ 24 + 1
	for i = 1, count do
		if not send[i] then return end
	end
	pieces[flow] = nil
	return table.concat(send, "", 1, count)
end

local function show_send(head, tail, pinfo, root)
	local opcode, start = head.range(0, 1):uint(), head.offset + head.len
	local flow = tostring(pinfo.dst) .. " " .. head.range(5, 3):uint()

	if tail.offset <= start then return end

	local payload = head.source(start, tail.offset - start):tvb()
	if opcode == SEND_ONLY then return show_buffer(payload, flow, pinfo, root) end
	if not pinfo.visited and (opcode == SEND_FIRST or opcode == SEND_MIDDLE or opcode == SEND_LAST) then
		sends[pinfo.number] = reassemble(flow, opcode, head.range(9, 3):uint(), payload)
	end
	if sends[pinfo.number] then
		local buffer = ByteArray.new(sends[pinfo.number], true):tvb("Reassembled SEND")

		if not show_buffer(buffer, flow, pinfo, root) then sends[pinfo.number] = nil end
	end
end

function proto.dissector(_, pinfo, root)
	for _, field in ipairs(private_data) do
		if field() then return show_hello(field().range, pinfo, root) end
	end
	if bth() and crc() then show_send(bth(), crc(), pinfo, root) end
end

register_postdissector(proto)

-- iWARP, whose SENDs Wireshark puts together itself.
proto:register_heuristic("iwarp_ddp_rdmap", function(buffer, pinfo, root)
	local flow = string.format("%s %d %d", tostring(pinfo.dst), pinfo.dst_port, pinfo.src_port)

	return show_buffer(buffer, flow, pinfo, root)
end)
