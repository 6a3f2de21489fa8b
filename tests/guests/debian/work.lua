-- Files, coroutines, errors and floating point.
local counts, names = {}, {}
for line in io.lines("words") do
  local name, number = line:match("(%w+) (%d+)")
  if not counts[name] then names[#names + 1] = name end
  counts[name] = (counts[name] or 0) + math.sqrt(number)
end
table.sort(names, function(a, b) return counts[a] > counts[b] end)
local best = coroutine.wrap(function() for i = 1, 5 do coroutine.yield(names[i]) end end)
local file = assert(io.open("best", "w+"))
for name in best do file:write(("%s %.6f\n"):format(name, counts[name])) end
file:seek("set")
print(file:read("a"), #io.read("a"), pcall(error, "caught"))
