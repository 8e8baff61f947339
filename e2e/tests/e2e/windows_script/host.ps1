# Runs $env:SCRIPT with the parameters in $env:PARAMETERS, on a make-believe Windows whose state is in files under $env:HOST.
# Each change is a line of `calls`, and one that starts with $env:FAIL fails.
$ErrorActionPreference = 'Stop'

function Record($call) {
    Add-Content "$env:HOST/calls" $call -WhatIf:$false
    if ($env:FAIL -and $call.StartsWith($env:FAIL)) { throw "a planted fault in $env:FAIL" }
}
function Read-State($name) { if ([IO.File]::Exists("$env:HOST/$name")) { [IO.File]::ReadAllText("$env:HOST/$name").Trim() } }
function Write-State($name, $value) { [IO.File]::WriteAllText("$env:HOST/$name", $value) }

function Get-ItemProperty($LiteralPath) {
    $build, $revision = $env:BUILD -split '\.'
    [pscustomobject] @{ InstallationType = 'Server Core'; CurrentBuildNumber = $build; UBR = [int] $revision }
}
function Get-Item($LiteralPath) {
    [pscustomobject] @{} | Add-Member -PassThru ScriptMethod GetValue { Read-State "registry-$($args[0])" | ForEach-Object { $_ -split "`n" } }
}
function New-ItemProperty($LiteralPath, $Name, $Value, $PropertyType, [switch] $Force) {
    Record "New-ItemProperty $Name $PropertyType"
    Write-State "registry-$Name" ($Value -join "`n")
}

function Get-Service($Name, $ErrorAction) {
    Read-State "service-$Name" | ForEach-Object { [pscustomobject] @{ Status = $_; StartType = Read-State "start-$Name" } }
}
function Set-Service($Name, $StartupType) { Record "Set-Service $Name $StartupType"; Write-State "start-$Name" $StartupType }
function Start-Service($Name) {
    Record "Start-Service $Name"
    if (-not (Read-State "service-$Name")) { throw "no service $Name" }
    Write-State "service-$Name" Running
}
function Stop-Service($Name, [switch] $Force, $ErrorAction) {
    Record "Stop-Service $Name"
    Write-State "service-$Name" Stopped
    if ($Name -eq 'containerd' -and (Read-State service-kubelet)) { Write-State service-kubelet Stopped }
}

function Get-NetFirewallRule($Name, $ErrorAction) { Read-State "rule-$Name" }
function New-NetFirewallRule($Name, $DisplayName, $Direction, $Action, $Protocol, $LocalPort) {
    Record "New-NetFirewallRule $Direction $Action $Protocol $LocalPort"
    Write-State "rule-$Name" on
}
function Test-NetConnection($ComputerName, $Port, $InformationLevel, $WarningAction) { "${ComputerName}:$Port" -eq '10.0.0.10:6443' }

function Add-WindowsCapability([switch] $Online, $Name) { Record "Add-WindowsCapability $Name"; Write-State service-sshd Stopped }
function Get-WindowsFeature($Name) { [pscustomobject] @{ InstallState = Read-State feature } }
function Install-WindowsFeature($Name) {
    Record "Install-WindowsFeature $Name"
    Write-State feature InstallPending
    [pscustomobject] @{ Success = $true; RestartNeeded = 'Yes' }
}
function Restart-Computer([switch] $Force) { Record 'Restart-Computer' }

function New-ScheduledTaskAction($Execute, $Argument) { $Argument }
function New-ScheduledTaskTrigger([switch] $AtStartup) { "AtStartup=$AtStartup" }
function Get-ScheduledTask($TaskName, $ErrorAction) { Read-State task }
function Register-ScheduledTask($TaskName, $Action, $Trigger, $User, $RunLevel, [switch] $Force) {
    Record "Register-ScheduledTask $Trigger $User"
    Write-State task $Action
}
function Unregister-ScheduledTask($TaskName, [switch] $Confirm) { Record 'Unregister-ScheduledTask'; [IO.File]::Delete("$env:HOST/task") }

function Start-Sleep($Seconds) {}
function Unblock-File($LiteralPath) { Record "Unblock-File $(Split-Path -Leaf $LiteralPath)"; [IO.File]::SetUnixFileMode($LiteralPath, 'UserRead, UserWrite, UserExecute') }
function tar.exe { tar @args }
function icacls.exe { Write-State "private-$(Split-Path -Leaf $args[0])" "$args"; $global:LASTEXITCODE = 0 }

# The real command, with the test's server in place of the internet.
function Invoke-WebRequest($Uri, $OutFile, $UseBasicParsing, $TimeoutSec, $Proxy) {
    $route = if ($Proxy) { @{ Proxy = $Proxy } } else { @{ NoProxy = $true } }
    Microsoft.PowerShell.Utility\Invoke-WebRequest -Uri ($Uri -replace '^https://', "$env:SERVER/") -OutFile $OutFile @route
}

$parameters = $env:PARAMETERS | ConvertFrom-Json -AsHashtable
if ($parameters.Sha256) { $parameters.Sha256 = [hashtable] $parameters.Sha256 }
& $env:SCRIPT @parameters
exit $LASTEXITCODE
