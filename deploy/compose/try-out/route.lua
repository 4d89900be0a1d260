-- Send the node everything that did not come from it.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if origin['RemoteAet'] ~= 'CADNODE' then
    SendToModality(instanceId, 'cadnode')
  end
end
