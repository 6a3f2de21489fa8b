-- What leads Lua to sensitive calls: a heap that grows and shrinks, and commands, from coroutines,
-- finalizers and error handlers.
local function grow()
  local parts = {}
  for i = 1, 30000 do parts[i] = ("%d"):format(i):rep(i % 7 + 1) end
  return #table.concat(parts):rep(3)
end

local function command(text)
  local pipe = assert(io.popen(text))
  return pipe:read("a"), pipe:close()
end

print(grow(), os.execute("exit 3"))
collectgarbage()
print(coroutine.wrap(function() coroutine.yield(grow(), command("echo from a coroutine")) end)())
print(xpcall(error, function() return (command("echo from a handler")) end))
setmetatable({}, {__gc = function() print(#("x"):rep(1 << 20), os.execute("exit 0")) end})
collectgarbage()
print(("a b"):gsub("%a", function(letter) return (command("echo " .. letter)) end))
print(pcall(string.rep, "x", 1 << 40))
print(load(string.dump(grow))())
print("done")
