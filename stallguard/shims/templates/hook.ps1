$ExecutionContext.InvokeCommand.PreCommandLookupAction = [Delegate]::Combine(
    $ExecutionContext.InvokeCommand.PreCommandLookupAction,
    [EventHandler[Management.Automation.CommandLookupEventArgs]] {
        # Before a download tool runs, put its shim in front if PATH has changed since the start.
        param($name)
        if (' {{tools}} '.Contains(" $name ")) {
            $root, $separator = $env:{{folder}}, [IO.Path]::PathSeparator
            $only = [IO.Path]::Combine($root, 'only', $name)
            $folders = @($env:PATH.Split($separator) -ne $only -ne '')
            $suffixes = @('') + "$env:PATHEXT".Split(';')
            foreach ($folder in $folders) {
                if ($suffixes | Where-Object { [IO.File]::Exists("$folder/$name$_") }) {
                    if (-not $folder.StartsWith($root)) { $folders = @($only) + $folders }
                    break
                }
            }
            $env:PATH = $folders -join $separator
        }
    })
